from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0004_projects_and_jobs")]

    operations = [
        migrations.AddField(model_name="session", name="certificate", field=models.TextField(default="")),
    ]
